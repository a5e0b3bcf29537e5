"""From net.yaml, NIR and data files to a `Graph`. Frameworks are known only here."""
