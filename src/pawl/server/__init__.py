"""The MCP server of `pawl mcp`. Each tool calls the same code as the matching command."""
