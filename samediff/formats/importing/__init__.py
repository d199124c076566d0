"""What every importer shares. A format adds a reader, which gives a `SourceGraph`, and a `Table` of op mappings."""
