"""From a scan to tracked objects."""
