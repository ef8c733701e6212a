"""The backbones. All but the light one share an interface, so that any canonicalizer can feed them."""
