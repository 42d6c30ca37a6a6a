"""A Terraform-compatible plan/apply engine, native to asyncio."""
