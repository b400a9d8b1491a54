"""The types of the custom resources, and the schemas that are generated from them.

A field's docstring is its text in the CRD and the reference: run scripts/generate-manifests after
an edit. Of the operator, this package imports only `names`.
"""
