"""GLSL for the two passes. Points go to a colour and a depth texture; shading turns those into the picture."""

POINTS_VERTEX = """
attribute vec4 a_point;  // x, y, z, and RGB packed as a 24-bit integer
attribute float a_tag;   // 256 times the owner's slot, plus the point's level
uniform mat4 u_camera_from_scene;
uniform vec4 u_lens;     // from x/z and y/z to clip space: scale, then offset
uniform vec2 u_range;    // nearest and farthest depth
uniform vec2 u_size;     // pixels across at depth one, and at the most
uniform vec3 u_heights;  // floor, top, and the ceiling cut
uniform int u_mode;      // 0 RGB, 1 height, 2 grey, 3 coverage, 4 match
uniform vec3 u_missed;
varying vec4 v_color;

void main() {
    vec3 at = (u_camera_from_scene * vec4(a_point.xyz, 1.0)).xyz;
    // Depth is linear, which a point allows because it has only one.
    float depth = (at.z - u_range.x) / (u_range.y - u_range.x);
    bool hidden = depth < 0.0 || a_point.z > u_heights.z;
    vec3 clip = vec3(at.xy / at.z * u_lens.xy + u_lens.zw, min(depth, 0.999) * 2.0 - 1.0);
    gl_Position = vec4(hidden ? vec3(2.0) : clip, 1.0);
    gl_PointSize = clamp(u_size.x / at.z + 0.3, 1.0, u_size.y);  // Rounding down would leave pinholes.

    vec3 shifted = floor(a_point.w * vec3(1.0 / 65536.0, 1.0 / 256.0, 1.0));
    vec3 color = (shifted - 256.0 * vec3(0.0, shifted.xy)) / 255.0;
    float slot = floor(a_tag / 256.0), level = (a_tag - 256.0 * slot) / 255.0;
    if (u_mode == 1) {
        float t = clamp((a_point.z - u_heights.x) / (u_heights.y - u_heights.x), 0.0, 1.0);
        color = mix(vec3(0.27, 0.33, 0.65), vec3(0.15, 0.65, 0.55), min(2.0 * t, 1.0));
        color = mix(color, vec3(0.98, 0.9, 0.2), max(2.0 * t - 1.0, 0.0));
    } else if (u_mode > 1) {
        color = vec3(0.35 + 0.4 * dot(color, vec3(0.3, 0.6, 0.1)));
        if (u_mode == 3 && level > 0.0) color = u_missed;
        if (u_mode == 4) {
            color = mix(0.7 * color, vec3(0.55, 0.15, 0.55), clamp(3.0 * level - 0.3, 0.0, 1.0));
            color = mix(color, vec3(1.0, 0.9, 0.2), clamp(2.0 * level - 0.9, 0.0, 1.0));
        }
    }
    v_color = vec4(color, slot / 255.0);
}
"""

POINTS_FRAGMENT = """
varying vec4 v_color;
void main() { gl_FragColor = v_color; }
"""

SHADING_VERTEX = """
attribute vec2 a_corner;
varying vec2 v_at;
void main() {
    v_at = a_corner;
    gl_Position = vec4(a_corner * 2.0 - 1.0, 0.0, 1.0);
}
"""

SHADING_FRAGMENT = """
uniform sampler2D u_color;
uniform sampler2D u_depth;
uniform sampler2D u_tints;  // a colour and a strength for each slot
uniform vec2 u_step;
uniform vec2 u_range;
uniform vec3 u_background;
varying vec2 v_at;

void main() {
    vec4 color = texture2D(u_color, v_at);
    vec4 tint = texture2D(u_tints, vec2(color.a * (255.0 / 256.0) + 0.5 / 256.0, 0.5));
    float depth = texture2D(u_depth, v_at).r;
    // Eye-dome lighting: a pixel darkens by how far its neighbours stand in front of it.
    vec2 around = vec2(texture2D(u_depth, v_at + u_step).r, texture2D(u_depth, v_at - u_step).r);
    float rise = dot(max(depth - around, 0.0), vec2(1.0)) / (depth + u_range.x / (u_range.y - u_range.x));
    float light = 0.55 + 0.45 / (1.0 + 45.0 * rise);
    gl_FragColor = vec4(depth > 0.9995 ? u_background : mix(color.rgb, tint.rgb, tint.a) * light, 1.0);
}
"""
