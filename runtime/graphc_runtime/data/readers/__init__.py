"""Turns files and frames into tables and arrays. Nothing here touches the network."""
