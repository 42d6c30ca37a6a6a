"""HCL and HCL-JSON to a syntax tree."""
