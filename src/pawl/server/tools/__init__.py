"""The tools that the MCP server offers, mostly under Plan Forge's names."""
