"""Stands in for PlatformIO's download of SCons, with the same release from pip."""

from SCons.Script import main

main()
