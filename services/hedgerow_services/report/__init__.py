"""The model report. A job stores its `data`; `page` draws it, long after the training rows are gone."""
