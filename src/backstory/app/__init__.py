"""Operations that join the archive, continuity and the index."""
