"""How the time and memory of each operation grow with a graph, along each way in which a graph can grow."""
