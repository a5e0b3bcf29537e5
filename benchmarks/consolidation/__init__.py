"""The figures of consolidation chains."""
