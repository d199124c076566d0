"""The FlatBuffers files of Java SameDiff, from release 1.0.0-beta7 to M2.1."""
