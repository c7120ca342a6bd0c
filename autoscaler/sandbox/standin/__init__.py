"""Stand-ins for the scheduler and a kubelet. No container runs."""
