import { element, table } from './elements.js'
import { outline } from './schemas.js'
import { trial } from './trial.js'

function route(api, path, method, operation) {
  const shape = (title, schema) =>
    schema ? [element('h3', {}, title), element('pre', {}, outline(schema, api.components.schemas))] : []
  const responses = Object.entries(operation.responses)
  const success = responses.find(([status]) => status < '300')?.[1]
  const url = api.servers[0].url.replace(/\/$/, '') + path
  return element(
    'details',
    {},
    element(
      'summary',
      {},
      element('b', {}, method),
      element('code', {}, path),
      element('span', {}, operation.summary),
      operation['x-streaming'] && element('mark', {}, 'streaming'),
    ),
    element(
      'div',
      {},
      (operation.description ?? '').split('\n\n').map((paragraph) => element('p', {}, paragraph)),
      shape('Body', operation.requestBody?.content['application/json']?.schema),
      shape('Reply', success?.content?.['application/json']?.schema),
      shape('Each part of the reply', operation['x-chunk-schema']),
      element('h3', {}, 'Statuses'),
      table(responses.map(([status, response]) => [element('code', {}, status), response.description])),
      element('h3', {}, 'Try it'),
      trial(method, url, operation),
    ),
  )
}

const main = document.querySelector('main')
try {
  const response = await fetch('openapi.json')
  const api = await response.json()
  if (!response.ok) throw new Error(api.message)
  const components = new Map()
  for (const [path, methods] of Object.entries(api.paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const [name] = operation.tags
      if (!components.has(name)) components.set(name, element('section', {}, element('h2', {}, name)))
      components.get(name).append(route(api, path, method.toUpperCase(), operation))
    }
  }
  main.replaceChildren(...components.values())
} catch (error) {
  main.textContent = `The description could not be loaded: ${error.message}`
}
