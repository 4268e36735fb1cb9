"""Use cases that take a caller and know no HTTP, and the policy that they all ask."""
