"""What runs keep on disk, under `<workdir>/.tagma/`."""
