"""An async graph walker with limits and a stop context. It knows nothing of Terraform."""
