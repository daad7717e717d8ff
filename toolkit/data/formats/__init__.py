"""The file formats that pipelines read and write."""
