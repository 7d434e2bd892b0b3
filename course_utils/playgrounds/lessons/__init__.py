"""The playgrounds of each lesson. A lesson's module may import `common`, and no other lesson."""
