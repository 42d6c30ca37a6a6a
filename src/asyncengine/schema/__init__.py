"""The schemas of providers and provisioners."""
