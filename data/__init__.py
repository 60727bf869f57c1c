"""oddspike.data"""
