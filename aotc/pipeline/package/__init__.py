"""From compiled units to the files of a package, and from those to the disk."""
