"""oddspike.pipeline"""
