"""Coordinates for hierarchical sites, between the centred and the non-centred form."""
