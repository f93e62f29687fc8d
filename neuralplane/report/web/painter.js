// Draws unlit lines and triangles with WebGL 2.
// A shape is { points, indices, lines?, uv?, image? }. A stroke is a shape and its look:
// { shape, colour, opacity?, textured?, depth? }, where a `depth` of false ignores what else was drawn.

const VERTEX = `#version 300 es
layout(location = 0) in vec3 point;
layout(location = 1) in vec2 uv;
uniform mat4 clipFromWorld;
out vec2 texel;
void main() {
  texel = vec2(uv.x, 1.0 - uv.y);
  gl_Position = clipFromWorld * vec4(point, 1.0);
}`;
const FRAGMENT = `#version 300 es
precision highp float;
in vec2 texel;
uniform vec4 colour;
uniform sampler2D image;
out vec4 shown;
void main() {
  shown = vec4(colour.rgb * texture(image, texel).rgb, 1.0) * colour.a;
}`;

export class Painter {
  constructor(gl) {
    this.gl = gl;
    this.program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    this.uploaded = new WeakMap();
    this.white = this.texture(new ImageData(new Uint8ClampedArray(4).fill(255), 1));
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    // Triangles are pushed back a little, so that outlines are drawn over their own plane.
    gl.enable(gl.POLYGON_OFFSET_FILL);
    gl.polygonOffset(1, 1);
  }

  texture(image) {
    const { gl } = this;
    const texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, image);
    gl.generateMipmap(gl.TEXTURE_2D);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR_MIPMAP_LINEAR);
    for (const side of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T]) gl.texParameteri(gl.TEXTURE_2D, side, gl.CLAMP_TO_EDGE);
    const slanted = gl.getExtension("EXT_texture_filter_anisotropic");
    if (slanted) gl.texParameteri(gl.TEXTURE_2D, slanted.TEXTURE_MAX_ANISOTROPY_EXT, 8);
    return texture;
  }

  upload({ points, uv, indices, image }) {
    const { gl } = this;
    const fill = (target, values) => {
      gl.bindBuffer(target, gl.createBuffer());
      gl.bufferData(target, values, gl.STATIC_DRAW);
    };
    const vertices = gl.createVertexArray();
    gl.bindVertexArray(vertices);
    (uv ? [points, uv] : [points]).forEach((values, location) => {
      fill(gl.ARRAY_BUFFER, new Float32Array(values));
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, 3 - location, gl.FLOAT, false, 0, 0);
    });
    fill(gl.ELEMENT_ARRAY_BUFFER, new Uint32Array(indices));
    return { vertices, texture: image && this.texture(image) };
  }

  // `clipFromWorld` is the four rows of a matrix.
  paint(strokes, clipFromWorld) {
    const { gl, program, uploaded } = this;
    gl.viewport(0, 0, gl.drawingBufferWidth, gl.drawingBufferHeight);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniformMatrix4fv(gl.getUniformLocation(program, "clipFromWorld"), true, clipFromWorld.flat());
    const tint = gl.getUniformLocation(program, "colour");
    for (const { shape, colour, opacity = 1, textured, depth = true } of strokes) {
      if (!uploaded.has(shape)) uploaded.set(shape, this.upload(shape));
      const { vertices, texture } = uploaded.get(shape);
      gl[depth ? "enable" : "disable"](gl.DEPTH_TEST);
      gl.bindVertexArray(vertices);
      gl.bindTexture(gl.TEXTURE_2D, textured ? texture : this.white);
      gl.uniform4f(tint, ...colour, opacity);
      gl.drawElements(shape.lines ? gl.LINES : gl.TRIANGLES, shape.indices.length, gl.UNSIGNED_INT, 0);
    }
  }
}
