"""A provider written with PyPI's `tf`: an independent server of protocol 6, over TLS."""

from tf import iface, runner, schema, types
from tf.blocks import SetNestedBlock


class Note(iface.Resource):
    def __init__(self, provider):
        pass

    @classmethod
    def get_name(cls):
        return "note"

    @classmethod
    def get_schema(cls):
        tag = schema.Block([schema.Attribute("key", types.String(), required=True)])
        attributes = [
            schema.Attribute("text", types.String(), required=True, requires_replace=True),
            schema.Attribute("length", types.Number(), computed=True),
        ]
        return schema.Schema(attributes, block_types=[SetNestedBlock("tag", tag)])

    def create(self, ctx, planned):
        return planned | {"length": len(planned["text"])}

    def read(self, ctx, current):
        return current

    def update(self, ctx, current, planned):
        return planned

    def delete(self, ctx, current):
        return None

    def import_(self, ctx, id):
        return {"text": id, "length": len(id), "tag": []}


class Acme(iface.Provider):
    def get_model_prefix(self):
        return "acme_"

    def get_provider_schema(self, diags):
        return schema.Schema([])

    def full_name(self):
        return "example.com/acme/acme"

    def validate_config(self, diags, config):
        pass

    def configure_provider(self, diags, config):
        pass

    def get_data_sources(self):
        return []

    def get_resources(self):
        return [Note]


runner.run_provider(Acme())
