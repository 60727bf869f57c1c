"""oddspike.report"""
