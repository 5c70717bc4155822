"""Raw messages or table rows → columns of events."""
