import { element, table } from './elements.js'

const SHOWN_CHARACTERS = 200_000

/** A form that sends the request, and shows the reply as it arrives. */
export function trial(method, url, operation) {
  const fields = (operation.parameters ?? []).map((parameter) => ({
    parameter,
    input: element('input', { name: parameter.name, ariaLabel: parameter.name, required: !!parameter.required }),
  }))
  const takes = Object.keys(operation.requestBody?.content ?? {})
  const isValue = operation.requestBody?.content['application/json']?.schema
  const body = isValue
    ? element('textarea', { value: '{}', ariaLabel: 'Body' })
    : takes.length > 0 && element('input', { type: 'file', ariaLabel: 'Body', required: true })
  const offered = operation['x-accept'] ?? ['*/*']
  const accept = element('select', { ariaLabel: 'accept' }, offered.map((type) => element('option', {}, type)))
  if (offered.includes('application/x-ndjson')) accept.value = 'application/x-ndjson'
  const output = element('pre', { role: 'log' })
  let running

  async function send(event) {
    event.preventDefault()
    running?.abort()
    const { signal } = (running = new AbortController())
    output.replaceChildren()
    try {
      const request = { method, signal, headers: new Headers({ accept: accept.value }) }
      const credential = document.querySelector('#credential').value.trim()
      if (credential) request.headers.set('authorization', `Bearer ${credential}`)
      if (body) {
        request.body = isValue ? body.value : body.files[0]
        request.headers.set('content-type', isValue ? 'application/json' : request.body.type || takes[0])
      }
      await show(await fetch(filled(url, fields, request.headers), request), output)
    } catch (error) {
      if (!signal.aborted) output.append(`\nThe request failed: ${error.message}`)
    }
  }

  return element(
    'form',
    { onsubmit: send },
    table(fields.map(({ parameter, input }) => [element('code', {}, parameter.name), input, parameter.description])),
    body,
    accept,
    element('button', {}, 'Send'),
    element('button', { type: 'button', onclick: () => running?.abort() }, 'Stop'),
    output,
  )
}

function filled(url, fields, headers) {
  const query = new URLSearchParams()
  for (const { parameter, input } of fields.filter(({ input }) => input.value)) {
    if (parameter.in === 'path') url = url.replace(`{${parameter.name}}`, encodeURIComponent(input.value))
    else if (parameter.in === 'query') query.set(parameter.name, input.value)
    else headers.set(parameter.name, input.value)
  }
  return query.size ? `${url}?${query}` : url
}

async function show(response, output) {
  const headers = [...response.headers].filter(([name]) => /^(wakeline-|etag|content-type)/.test(name))
  output.append([response.status, ...headers.map((header) => header.join(': ')), '\n'].join('\n'))
  const type = response.headers.get('content-type')
  if (!type) return
  if (!/json|yaml|^text\//.test(type)) {
    output.append(element('a', { href: URL.createObjectURL(await response.blob()), download: '' }, 'Save the reply'))
    return
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  for (let shown = 0; shown < SHOWN_CHARACTERS; ) {
    const { done, value } = await reader.read()
    if (done) return
    output.append(value)
    shown += value.length
  }
  await reader.cancel()
  output.append('\n… The rest is not shown.')
}
