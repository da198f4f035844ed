"""From a manifest to units and their jobs. Nothing is compiled here."""
