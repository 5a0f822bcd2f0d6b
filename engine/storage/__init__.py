"""What nctr stores: recordings, snapshots, and the older formats that it still opens."""
