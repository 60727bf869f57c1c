"""oddspike.models"""
