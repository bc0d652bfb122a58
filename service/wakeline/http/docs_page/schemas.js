/** A JSON schema in the notation of TypeScript, which is shorter to read. */
export function outline(schema, definitions, open = [], indent = '') {
  const inner = (each, deeper = indent) => outline(each, definitions, open, deeper)
  if (schema.$ref) {
    const name = schema.$ref.split('/').pop()
    return open.includes(name) ? name : outline(definitions[name] ?? {}, definitions, [...open, name], indent)
  }
  if ('const' in schema) return JSON.stringify(schema.const)
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(' | ')
  const choices = schema.anyOf ?? schema.oneOf
  if (choices) return choices.map((each) => inner(each)).join(' | ')
  if (Array.isArray(schema.type)) return schema.type.map((type) => inner({ ...schema, type })).join(' | ')
  if (schema.type === 'array') return `Array<${inner(schema.items ?? {})}>`
  if (schema.type === 'object' && schema.properties) {
    const lines = Object.entries(schema.properties).map(([name, each]) => {
      const optional = schema.required?.includes(name) ? '' : '?'
      const note = each.description ? `  // ${each.description}` : ''
      return `${indent}  ${name}${optional}: ${inner(each, `${indent}  `)}${note}\n`
    })
    return `{\n${lines.join('')}${indent}}`
  }
  return schema.type === 'string' && schema.format ? `string (${schema.format})` : (schema.type ?? 'any')
}
