//! Reads a Rowcast stream, and reconnects and resumes by itself.
