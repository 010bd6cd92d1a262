"""The machine: its devices, hosts and cores, safe writes, and progress."""
