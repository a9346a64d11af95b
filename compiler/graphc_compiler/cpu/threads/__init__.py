"""The native code around programs: `launcher` runs their steps, and in `teamwork` threads wait and share out work.

All of it talks through frames, which `graphc_runtime.execution.frame` describes.
"""
