"""What scaling policies read and change on Kubernetes."""
