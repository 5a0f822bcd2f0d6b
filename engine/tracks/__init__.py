"""The live tracks and their channels: which rows are admitted, when a track ends, and which shard has it."""
