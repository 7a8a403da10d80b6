"""A small ray tracer: two spheres and a floor, with shadows and one reflection."""

from math import sqrt

import numpy as np


def normalize(v):
    return v / np.linalg.norm(v)


def hit_sphere(origin, direction, sphere):
    oc = origin - sphere["center"]
    b = 2 * np.dot(direction, oc)
    c = np.dot(oc, oc) - sphere["radius"] ** 2
    disc = b * b - 4 * c
    if disc > 0:
        t = min((-b - sqrt(disc)) / 2, (-b + sqrt(disc)) / 2)
        if t > 0:
            return t
    return np.inf


def trace(origin, direction, spheres, light, depth):
    distances = [hit_sphere(origin, direction, s) for s in spheres]
    nearest = int(np.argmin(distances))
    t = distances[nearest]
    if t == np.inf:
        return np.array([0.1, 0.1, 0.2])
    sphere = spheres[nearest]
    point = origin + t * direction
    normal = normalize(point - sphere["center"])
    point += 1e-5 * normal
    to_light = normalize(light - point)

    color = np.zeros(3)
    color += 0.05 * sphere["color"]
    if all(hit_sphere(point, to_light, s) == np.inf for s in spheres):
        color += max(normal.dot(to_light), 0) * sphere["color"]
        color += max(np.dot(normal, normalize(to_light - direction)), 0) ** 20
    if depth > 0:
        mirrored = direction - 2 * np.dot(direction, normal) * normal
        color += 0.3 * trace(point, mirrored, spheres, light, depth - 1)
    return color


def render(params, width=4, height=3):
    x, y, radius, red, light_x = params
    spheres = [
        {"center": np.array([x, y, -1.5]), "radius": radius, "color": np.array([red, 0.2, 0.1])},
        {"center": np.array([0, -100.7, -1.5]), "radius": 100.0, "color": np.full(3, 0.5)},
    ]
    light = np.array([light_x, 4.0, 2.0])
    camera = np.array([0.0, 0.0, 1.0])
    image = np.zeros((height, width, 3))
    for i, v in enumerate(np.linspace(0.4, -0.4, height)):
        for j, u in enumerate(np.linspace(-0.5, 0.5, width)):
            direction = normalize(np.array([u, v, 0]) - camera)
            image[i, j] = np.clip(trace(camera, direction, spheres, light, 1), 0, 1)
    return image


def loss(params):
    return ((render(params) - 0.4) ** 2).mean()
