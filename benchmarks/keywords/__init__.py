"""The keywords example on the Free Spoken Digit Dataset."""
