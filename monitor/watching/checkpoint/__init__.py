"""The stored form of one app. The classes in memory are the only declaration of it."""
