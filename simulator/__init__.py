"""oddspike.simulator"""
