"""oddspike.cli"""
