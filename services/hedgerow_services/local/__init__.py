"""`hedgerow up`: a private Redis, and the supervisor of the whole stack on one machine."""
