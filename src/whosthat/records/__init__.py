"""The stored formats: versions, checksums and schemas."""
