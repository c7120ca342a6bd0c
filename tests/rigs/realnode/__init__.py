"""A real scheduler, kubelet and containerd, in namespaces of their own."""
