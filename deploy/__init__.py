"""oddspike.deploy"""
