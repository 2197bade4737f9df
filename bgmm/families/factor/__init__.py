"""The factor model: clusters in a low-rank space that all continuous blocks share."""
