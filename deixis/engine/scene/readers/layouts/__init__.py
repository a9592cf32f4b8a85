"""Folders of posed colour and depth images. Each module has `NAME`, `matches`, `files` and `read`."""
