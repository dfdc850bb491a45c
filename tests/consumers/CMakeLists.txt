cmake_minimum_required(VERSION 3.16)
project(consumer C)
find_package(weft 0.1 REQUIRED)

add_executable(heat heat.c)
target_link_libraries(heat weft::weft m)
