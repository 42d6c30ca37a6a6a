"""The release, and the level of the configuration language that it speaks."""

VERSION = "0.1.0"

# What `required_version` is checked against, and what states and JSON output call `terraform_version`.
LANGUAGE_VERSION = "1.11.5"
